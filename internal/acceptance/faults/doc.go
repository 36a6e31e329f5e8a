// Package faults holds no code. Its tests check that a grain has one activation
// and loses no write, on simulated clusters whose silos, network and store fail.
package faults

//go:generate go tool granarygen
