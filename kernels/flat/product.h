/* The int8 copy of points and queries, and their products, in the form that suits the device. */
#ifndef KERNELS_FLAT_PRODUCT_H
#define KERNELS_FLAT_PRODUCT_H

#if PTX
#include "kernels/flat/product_mma.h"
#elif VECTOR && defined(__AVX2__)
#include "kernels/flat/product_avx2.h"
#else
#include "kernels/flat/product_plain.h"
#endif

#endif
