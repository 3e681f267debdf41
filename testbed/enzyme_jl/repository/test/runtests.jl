using Enzyme, Test
import Enzyme_jll

origin = occursin("artifacts", Enzyme_jll.path()) ? "packaged" : "local"
println("Testing $origin libEnzyme on $VERSION with $ARGS and '$(ENV["JULIA_LLVM_ARGS"])'")

@testset "derivative" begin
    @test derivative(x -> x * x + x, 3.0) == 7.0
    @test derivative(x -> sin(x * x), 2.0) ≈ 4cos(4.0)
end
