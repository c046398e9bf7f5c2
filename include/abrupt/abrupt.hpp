#pragma once

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/analysis/analyze.hpp"
#include "abrupt/cli.hpp"
#include "abrupt/experiment/experiment.hpp"
#include "abrupt/model/hugging_face.hpp"
#include "abrupt/model/inference.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/run/run.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "abrupt/tasks/matrix_completion.hpp"
#include "abrupt/train/train.hpp"
