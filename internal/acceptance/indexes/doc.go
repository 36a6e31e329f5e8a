// Package indexes tests queries by state through the public API.
package indexes

//go:generate go tool granarygen
