// Package clients tests granary.Connect through the public API.
package clients

//go:generate go tool granarygen
