#pragma once

#include <stdexcept>

#include "lamina/export.h"

namespace lamina {

/// The base of every exception that Lamina throws.
struct LAMINA_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file is not a well-formed model, or a layer breaks its own definition. No backend can help.
struct LAMINA_API InvalidModel : Error {
  using Error::Error;
};

/// The model is valid, but none of the listed backends accepts some of its layers.
struct LAMINA_API UnsupportedModel : Error {
  using Error::Error;
};

/// The caller passed something wrong: an unknown backend or option, an input of the wrong shape.
struct LAMINA_API InvalidArgument : Error {
  using Error::Error;
};

/// A file cannot be read or written.
struct LAMINA_API FileError : Error {
  using Error::Error;
};

/// The model needs more than `Limits` allows.
struct LAMINA_API LimitExceeded : Error {
  using Error::Error;
};

/// The system gave no more memory. The model and its sessions stay usable.
struct LAMINA_API OutOfMemory : Error {
  using Error::Error;
};

/// A backend cannot start, or cannot compile what it accepted.
struct LAMINA_API BackendError : Error {
  using Error::Error;
};

/// A layer failed on the data that it was given, such as an index out of range.
struct LAMINA_API RunError : Error {
  using Error::Error;
};

/// The run was cancelled or passed its deadline. The session stays usable.
struct LAMINA_API Cancelled : Error {
  using Error::Error;
};

}  // namespace lamina
