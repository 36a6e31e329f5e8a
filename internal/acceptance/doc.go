// Package acceptance holds no code. Its tests check Granary's promises through
// the public API, on clusters in virtual time and on real sockets.
package acceptance

//go:generate go tool granarygen
