package redis

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPasswordIsNotTakenForAHost(t *testing.T) {
	if _, err := parseURL("redis://cache,Password=SECRET"); !strings.Contains(fmt.Sprint(err), "before the host") {
		t.Errorf("got %v", err)
	}
}
