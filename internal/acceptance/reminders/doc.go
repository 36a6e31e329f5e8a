// Package reminders tests reminders through the public API, in simulated clusters.
package reminders

//go:generate go tool granarygen
