package persist

import "github.com/granary/granary/internal/ident"

// PlaceOf returns the place in a [Walk] at which a grain's states start.
func PlaceOf(id ident.GrainID) (string, error) {
	key, err := stateKey("", id, "")
	if err != nil {
		return "", err
	}
	return key[len(typePrefix("", id.Type)):], nil
}
