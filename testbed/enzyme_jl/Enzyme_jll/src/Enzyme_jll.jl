"Stands in for the package of libEnzyme's binary. A preference can name another build."
module Enzyme_jll

using Artifacts

function path()
    preferences = Base.get_preferences(Base.PkgId(Enzyme_jll).uuid)
    return get(preferences, "libEnzyme_path", joinpath(artifact"Enzyme", "libEnzyme.so"))
end

end
