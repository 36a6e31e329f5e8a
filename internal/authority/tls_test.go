package authority

import (
	"crypto/tls"
	"testing"

	"github.com/granary/granary/store/memory"
)

// A peer that holds a session ticket could connect without its key.
func TestNoSessionIsResumed(t *testing.T) {
	server := member(t, memory.New().Control()).TLS()
	client := server.Clone()
	client.ServerName, client.SessionTicketsDisabled, client.ClientSessionCache = "silo", false, tls.NewLRUClientSessionCache(1)
	if err := handshake(client, server); err != nil {
		t.Fatal(err)
	}
	if _, got := client.ClientSessionCache.Get("silo"); got {
		t.Fatal("the peer was given a session ticket")
	}
}
