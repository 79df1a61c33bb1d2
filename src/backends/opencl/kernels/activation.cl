// The activation functions, for a `Real` that is a float or a vector of them.

Real sigmoid(Real x) { return 1.0f / (1.0f + exp(-x)); }

/// NaN passes, as it does through a fused clamp, and `high` wins if the bounds cross.
Real bounded(Real x, float low, float high) {
  return isnan(x) ? x : fmin(fmax(x, (Real)low), (Real)high);
}

Real hard_swish(Real x) { return x * (bounded(x + 3.0f, 0, 6) * (1.0f / 6)); }

Real activate(int function, Real x, float a, float b) {
  switch (function) {
    case ActivationFunction_Relu: return bounded(x, 0, INFINITY);
    case ActivationFunction_Clamp: return bounded(x, a, b);
    case ActivationFunction_LeakyRelu: return x > 0.0f ? x : a * x;
    case ActivationFunction_Elu: return x > 0.0f ? x : a * expm1(x);
    case ActivationFunction_Linear: return a * x + b;
    case ActivationFunction_Sigmoid: return sigmoid(x);
    case ActivationFunction_HardSigmoid: return bounded(a * x + b, 0, 1);
    case ActivationFunction_Tanh: return tanh(x);
    case ActivationFunction_ScaledTanh: return a * tanh(b * x);
    case ActivationFunction_Softplus: return fmax(x, (Real)0) + log1p(exp(-fabs(x)));
    case ActivationFunction_Swish: return x * sigmoid(x);
    case ActivationFunction_HardSwish: return hard_swish(x);
    case ActivationFunction_Gelu: return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F));
    default:  // GeluTanh, by 1 + tanh(t) = 2 * sigmoid(2 * t).
      return x * sigmoid(M_2_SQRTPI_F * M_SQRT2_F * (x + 0.044715f * x * x * x));
  }
}
