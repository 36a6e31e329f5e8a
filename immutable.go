package granary

import "github.com/granary/granary/internal/codec"

// Immutable marks an argument, a result or a part of one that need not be copied
// between grains of one silo. By using it you promise that nobody changes Value,
// or anything that it points to, ever again. It travels and is stored as a plain T.
type Immutable[T any] struct {
	_     codec.Shared
	Value T
}
