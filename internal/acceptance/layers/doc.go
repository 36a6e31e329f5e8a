// Package layers tests that the module's imports point downward, and that each
// package has a doc comment.
package layers
