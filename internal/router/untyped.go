package router

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

// A program without a grain's Go types calls it in three steps: a silo that has
// them encodes the arguments, the program makes an ordinary call with those bytes,
// and a silo decodes the results. Translating touches no grain, so it can be repeated.

type translation struct {
	Type    string
	Request []byte
}

// Translate passes request to [Hosting.Translate] on a silo that hosts grainType.
func (c Cluster) Translate(ctx context.Context, silo ident.SiloID, grainType string, request []byte) ([]byte, error) {
	body, err := codec.Marshal(translation{grainType, request})
	if err != nil {
		return nil, err
	}
	return c.Ask(ctx, silo, translateService, body)
}

func (l *Life) serveTranslation(_ context.Context, _ ident.SiloID, body []byte) ([]byte, error) {
	t, err := codec.Unmarshal[translation](body)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(l.router.Hostings, func(h *Hosting) bool { return h.Type.Name == t.Type && h.Translate != nil })
	if i < 0 {
		return nil, fmt.Errorf("silo %v does not host the grain type %s", l.self, ident.Printable(t.Type))
	}
	return l.router.Hostings[i].Translate(t.Request, &l.router.origin)
}

// EncodeArgs returns args as they travel.
func (m *Method[G, A, R]) EncodeArgs(args *A) ([]byte, error) {
	if err := m.plan(); err != nil {
		return nil, err
	}
	return m.args.Append(nil, args)
}

// DecodeResults fills the zero *results from what [Cluster.CallEncoded] returned.
func (m *Method[G, A, R]) DecodeResults(b []byte, results *R, site ident.Site) error {
	if err := m.plan(); err != nil {
		return err
	}
	return m.results.Decode(b, results, site)
}

// CallEncoded is [Method.Call] with arguments and results as they travel. The key
// must have been checked. It is not for a grain, and passes no outgoing filter.
func (c Cluster) CallEncoded(ctx context.Context, grain ident.GrainID, method string, traits Traits, args []byte) ([]byte, error) {
	// No life has this index, so the call finds its method by name.
	s := newSignature(&Type{Name: grain.Type, index: math.MaxInt}, method, traits, scheduler.Exclusive)
	if traits.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, traits.Timeout)
		defer cancel()
	}
	life := c.router.life.Load()
	var out scheduler.Outgoing
	if err := out.Begin(ctx, life.Scheduler, nil); err != nil {
		return nil, s.notRun(grain.Key, err)
	}
	call := newOutbound(&out, &s, grain.Key, nil)
	call.body = append(call.body, args...)
	answer, err := c.router.route(&call, life, aim{})
	if err != nil || traits.OneWay {
		return nil, err
	}
	defer answer.release()
	if err = call.failure(answer, &c.router.origin); err != nil {
		return nil, err
	}
	return bytes.Clone(answer.body[1:]), nil
}
