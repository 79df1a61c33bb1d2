#pragma once

#include "convert/term.h"

namespace lamina::nnapi {

/// FarmHash's Fingerprint64 of each of the uint8 `prefixes` [P, 4] followed by each of the uint8
/// `rows` [R, length], as uint64 [P, R]. Long keys get layers for every block of 64 bytes.
Term fingerprints(Term prefixes, Term rows);

}  // namespace lamina::nnapi
