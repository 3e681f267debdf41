using EnzymeCore, Test

@testset "constant" begin
    @test EnzymeCore.constant(2.0).dval == 0.0
end
