// Package years tests state that outlives the code which wrote it: upgrades,
// rollbacks, deletion, and a stored sample of format 1.
package years

//go:generate go tool granarygen
