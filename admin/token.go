package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/granary/granary/gateway"
)

const shortestToken, longestToken = 16, 256

// checkToken never quotes the token, since errors end up in logs.
func checkToken(token string) error {
	if len(token) < shortestToken || len(token) > longestToken {
		return fmt.Errorf("it has %d characters, and needs %d to %d", len(token), shortestToken, longestToken)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("it may hold only ASCII letters, digits and punctuation")
	}
	return nil
}

// requireToken admits requests that bear the token in their Authorization header.
// A cookie would not do: browsers send it to every other port of the host too.
func requireToken(token string) func(*http.Request) *problem {
	authorize := gateway.BearerToken(token) // it compares in constant time
	return func(r *http.Request) *problem {
		if authorize(r, gateway.Call{}) != nil {
			return &problem{http.StatusUnauthorized, "token", "the token is missing or wrong"}
		}
		return nil
	}
}
