#pragma once

// The name under which the first release had this header.
#include "abrupt/solvers/nuclear_norm.hpp"
