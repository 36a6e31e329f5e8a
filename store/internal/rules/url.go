package rules

import "errors"

// ErrMalformed means that a store's URL or path cannot be used as it is written.
var ErrMalformed = errors.New("the store's URL is malformed")

// Malformed returns an error that reads as cause does, and also matches [ErrMalformed].
func Malformed(cause error) error { return malformed{cause} }

type malformed struct{ error }

func (m malformed) Unwrap() []error { return []error{m.error, ErrMalformed} }
