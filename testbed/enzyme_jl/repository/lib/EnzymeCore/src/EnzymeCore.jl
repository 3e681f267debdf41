module EnzymeCore

"A value, and its derivative."
struct Duplicated
    val::Float64
    dval::Float64
end

function constant(x)
    return Duplicated(x, 0.0)
end

end
