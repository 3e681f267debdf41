using Enzyme, EnzymeTestUtils, Test  # the workflow's own step adds Enzyme to this project

@testset "finite differences" begin
    f(x) = x * sin(x)
    @test derivative(f, 2.0) ≈ finite_difference(f, 2.0) atol = 1.0e-6
end
