#pragma once

// All of the API for running models. Backends also use the headers in `lamina/backend/`.

#include "lamina/backend/thread_pool.h"
#include "lamina/error.h"
#include "lamina/graph.h"
#include "lamina/layers.h"
#include "lamina/model.h"
#include "lamina/session.h"
#include "lamina/stored_model.h"
#include "lamina/support.h"
#include "lamina/text.h"
