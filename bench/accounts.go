package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cli"
)

// An account is a grain that is filled in bulk, and then loaded, listed and queried.
// It deactivates after each call, so the next one loads it again.
//
//granary:grain
type account interface {
	Open(ctx context.Context, details accountDetails) error
	Owner(ctx context.Context) (string, error)
}

type accountDetails struct {
	Owner string
	Notes []byte
}

var accountsByOwner = granary.NewIndex[accountRef]("details", "owner", func(d *accountDetails) string { return d.Owner })

type accountGrain struct {
	grain *granary.Grain
	state *granary.State[accountDetails]
}

func newAccount(g *granary.Grain, _ string) account {
	return &accountGrain{g, granary.NewState[accountDetails](g, "details")}
}

func (a *accountGrain) Open(ctx context.Context, details accountDetails) error {
	a.grain.Deactivate()
	a.state.Value = details
	return a.state.Write(ctx)
}

func (a *accountGrain) Owner(context.Context) (string, error) {
	a.grain.Deactivate()
	return a.state.Value.Owner, nil
}

var (
	storedGrains = storedAccounts("stored", 100)
	largeGrains  = storedAccounts("large", 100<<10)
	hugeGrains   = storedAccounts("huge", 1<<20)
	activeGrains = &structure{name: "active", volatile: true, fill: func(s *subject, ctx context.Context) error {
		return forEach(s.entries, 8, func(n int) error { return errorOf(getService(s.silo, s.name(n)).Count(ctx)) })
	}}
)

func storedAccounts(name string, noteBytes int) *structure {
	fill := func(s *subject, ctx context.Context) error {
		notes := randomBytes(rand.New(rand.NewPCG(s.seed, 0)), noteBytes+s.entries)
		return forEach(s.entries, 2048, func(n int) error {
			return getAccount(s.silo, s.name(n)).Open(ctx, accountDetails{Owner: s.owner(n), Notes: notes[n:][:noteBytes]})
		})
	}
	return &structure{name: name, fill: fill}
}

// name returns the key of the nth grain. Keys sort by n, so that filling appends to the store.
func (s *subject) name(n int) string {
	return strconv.Itoa(10_000_000+n) + "-" + strconv.FormatUint(rand.NewPCG(s.seed, uint64(n)).Uint64()|1<<63, 16)
}

func (s *subject) owner(n int) string { return s.name(s.entries + n) }

func (s *subject) loadAccount(ctx context.Context, _ *caller) error {
	n := rand.N(s.entries)
	owner, err := getAccount(s.silo, s.name(n)).Owner(ctx)
	return expectTrue(owner == s.owner(n), err)
}

func (s *subject) listAccounts(ctx context.Context, _ *caller) error {
	page, err := granary.List[accountRef](ctx, s.silo, s.cursor, pageLimit)
	s.cursor = page.Next
	return expectTrue(len(page.Content) == pageLimit, err)
}

// A printedPage is what the command line prints for a listing.
type printedPage struct {
	Next    string
	Content []struct{ Key string }
}

// command runs the command line in this process. Each run opens the store and connects anew.
func (s *subject) command(ctx context.Context, args ...string) (page printedPage, _ error) {
	var stdout, stderr bytes.Buffer
	args = append(args, "--store", s.storeURL, "--cluster", "default", "--json", "--limit", strconv.Itoa(pageLimit))
	if status := cli.Run(ctx, args, new(bytes.Buffer), &stdout, &stderr); status != 0 {
		return page, fmt.Errorf("granary %s exited with %d: %s", args[0], status, &stderr)
	}
	err := json.Unmarshal(stdout.Bytes(), &page)
	return page, err
}

func (s *subject) printPage(ctx context.Context, args ...string) error {
	page, err := s.command(ctx, append(args, "--cursor", s.cursor)...)
	s.cursor = page.Next
	return expectTrue(len(page.Content) == pageLimit, err)
}

func (s *subject) printStates(ctx context.Context, _ *caller) error {
	return s.printPage(ctx, "state", "list", "account")
}

func (s *subject) printActive(ctx context.Context, _ *caller) error {
	return s.printPage(ctx, "grains", "list", "service")
}

func (s *subject) printQuery(ctx context.Context, _ *caller) error {
	n := rand.N(s.entries)
	page, err := s.command(ctx, "query", "account", "owner", s.owner(n))
	return expectTrue(len(page.Content) == 1 && page.Content[0].Key == s.name(n), err)
}
