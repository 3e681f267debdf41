using TOML

library = joinpath(@__DIR__, "libEnzyme.so")
run(`cc -shared -fPIC $(joinpath(@__DIR__, "enzyme.c")) -lm -o $library`)
open("LocalPreferences.toml", "w") do file
    TOML.print(file, Dict("Enzyme_jll" => Dict("libEnzyme_path" => library)))
end
