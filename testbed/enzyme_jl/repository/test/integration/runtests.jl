# Another workflow runs these, so a change here does not start this one.
using Enzyme, Test

@test derivative(exp, 0.0) == 1.0
