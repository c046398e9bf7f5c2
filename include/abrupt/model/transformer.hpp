#pragma once

#include "abrupt/model/model.hpp"  // which has `Transformer`
