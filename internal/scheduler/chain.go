package scheduler

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// MaxMetadataBytes bounds the keys and values of one chain's metadata.
const MaxMetadataBytes = 16 << 10

// A Chain is what flows from a call to all the calls that it causes. It is
// found through the context only when needed, so it is free when unused. Its
// contents never change.
type Chain struct {
	Metadata map[string]string
	// Passes admit the chain to the seats that issued them, while they are valid.
	Passes []uint64
}

type chainKey struct{}

// ChainOf returns the chain that calls made with ctx belong to.
func ChainOf(ctx context.Context) Chain {
	if c, ok := ctx.Value(chainKey{}).(*Chain); ok {
		return *c
	}
	return Chain{}
}

// WithChain returns ctx with c in place of its chain.
func WithChain(ctx context.Context, c Chain) context.Context {
	return context.WithValue(ctx, chainKey{}, &c)
}

// WithMetadata adds one pair to the chain's metadata. Past the limit it returns
// a cancelled context whose cause says so, since a local call never looks at
// metadata and must fail like a remote one.
func WithMetadata(ctx context.Context, key, value string) context.Context {
	c := ChainOf(ctx)
	metadata := make(map[string]string, len(c.Metadata)+1)
	maps.Copy(metadata, c.Metadata)
	metadata[key] = value
	size := 0
	for k, v := range metadata {
		const overhead = 16 // also bounds the number of pairs
		size += len(k) + len(v) + overhead
	}
	if size > MaxMetadataBytes {
		ctx, cancel := context.WithCancelCause(ctx)
		cancel(fmt.Errorf("request metadata takes %d bytes; the limit is %d", size, MaxMetadataBytes))
		return ctx
	}
	c.Metadata = metadata
	return WithChain(ctx, c)
}

// AllowReentry returns a context whose call chain is admitted to the current
// seat, whatever is open there, until the current request ends.
func AllowReentry(ctx context.Context) context.Context {
	r := requestOf(ctx)
	if r == nil {
		return ctx
	}
	pass := r.seat.issuePass(r)
	c := ChainOf(ctx)
	if slices.Contains(c.Passes, pass) {
		return ctx
	}
	c.Passes = append(slices.Clip(c.Passes), pass)
	return WithChain(ctx, c)
}

func (s *Seat) issuePass(r *Request) uint64 {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	b := s.needBacklog()
	pass, ok := b.passes[r]
	if !ok && s.isOpen(r) {
		if b.passes == nil {
			b.passes = map[*Request]uint64{}
		}
		pass = rand.Uint64()
		b.passes[r] = pass
	}
	return pass
}

// honours reports whether one of passes is valid here.
func (s *Seat) honours(passes []uint64) bool {
	if s.backlog == nil || len(passes) == 0 || s.Err() != nil {
		return false
	}
	for _, pass := range s.backlog.passes {
		if slices.Contains(passes, pass) {
			return true
		}
	}
	return false
}
