#pragma once

// The handles that more than one file looks into.

#include "lamina/c.h"
#include "lamina/model.h"
#include "views.h"

struct lamina_options {
  lamina::Options options;
};

struct lamina_model {
  explicit lamina_model(lamina::Model loaded);

  lamina::Model model;
  lamina::c::Store store;
  lamina_model_info info;
};
