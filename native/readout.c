#include <math.h>

#include "binding.h"

double hive_readout(const float *features, const double *weights, size_t n, double bias) {
    double logit = bias; /* in doubles, since large terms of a residual stream cancel */
    for (size_t i = 0; i < n; i++)
        logit += weights[i] * features[i];
    return 1 / (1 + exp(-logit));
}
