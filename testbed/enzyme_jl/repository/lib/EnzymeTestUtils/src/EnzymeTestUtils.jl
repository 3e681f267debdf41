module EnzymeTestUtils

export finite_difference

function finite_difference(f, x; step = 1.0e-6)
    return (f(x + step) - f(x - step)) / 2step
end

end
