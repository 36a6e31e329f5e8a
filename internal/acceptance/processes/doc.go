// Package processes holds no code. Its tests check Granary's promises on silos
// that are real processes, which they kill, freeze, starve and cut off under
// write load, on every store. They also kill the database, and cut its
// connections. Its benchmarks measure how long recovery takes:
//
//	go test -run '^$' -bench . -benchtime 1x ./internal/acceptance/processes
//
// Both need Linux. The partition also needs root and iproute2, and PostgreSQL
// and Redis need their servers installed. Tests that lack something are skipped,
// unless GRANARY_REQUIRE_SERVERS=1.
package processes

//go:generate go tool granarygen
