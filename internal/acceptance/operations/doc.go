// Package operations tests what operators see of a running cluster and can do to it,
// through the admin API and through the command line.
package operations

//go:generate go tool granarygen
