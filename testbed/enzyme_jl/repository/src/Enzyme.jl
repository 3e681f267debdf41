"Stands in for Enzyme.jl: forward differentiation, with one rule in a C library."
module Enzyme

using EnzymeCore: Duplicated
import Enzyme_jll

export derivative

derivative(f, x) = f(Duplicated(x, 1.0)).dval

Base.:+(a::Duplicated, b::Duplicated) = Duplicated(a.val + b.val, a.dval + b.dval)
Base.:*(a::Duplicated, b::Duplicated) = Duplicated(a.val * b.val, a.dval * b.val + a.val * b.dval)

function Base.sin(a::Duplicated)
    rule = Libc.Libdl.dlsym(Libc.Libdl.dlopen(Enzyme_jll.path()), :enzyme_dsin)
    return Duplicated(sin(a.val), ccall(rule, Cdouble, (Cdouble, Cdouble), a.val, a.dval))
end

function Base.exp(a::Duplicated)
    return Duplicated(exp(a.val), exp(a.val) * a.dval)  # no test comes here, which lcov.info must show
end

end
