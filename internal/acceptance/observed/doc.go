// Package observed tests traces, metrics, logs and the meter through the public API.
package observed

//go:generate go tool granarygen
