package simcluster

import (
	"context"
	"fmt"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/silo"
)

// Connect gives a client those settings of a silo that it takes.
func (c *Cluster) Connect() *granary.Client {
	c.t.Helper()
	c.mu.Lock()
	host := fmt.Sprint("client", c.connects)
	c.connects++
	c.mu.Unlock()
	m, config := c.newMember(host, c.config.Grains)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client, err := granary.Connect(silo.WithEnvironment(ctx, silo.Environment{Network: m.host}), granary.Config{
		Store: config.Store, Cluster: config.Cluster, Certificates: config.Certificates, Outgoing: config.Outgoing,
		Logger: config.Logger, Limits: granary.Limits{Depth: config.Limits.Depth},
		TracerProvider: config.TracerProvider, MeterProvider: config.MeterProvider, TraceUserData: config.TraceUserData,
	})
	if err != nil {
		c.t.Fatal(err)
	}
	m.public = client
	c.enlist(&c.clients, m)
	return client
}

func (m *member) running() bool {
	if m.silo == nil {
		return !m.killed.Load()
	}
	return m.silo.Running()
}
