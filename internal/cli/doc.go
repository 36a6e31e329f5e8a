// Package cli is the granary command. Its commands are methods of [app], and take
// what they show or do from packages ops and transfer.
package cli

//go:generate go tool granarygen
