package router

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/index"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/shape"
	"github.com/granary/granary/placement"
)

// A Hosting is a grain type that a silo is to host, with its options.
type Hosting struct {
	Type    *Type
	Methods []AnyMethod
	// Construct runs the user's constructor, and wraps its result by [NewInstance].
	Construct func(*Router, *catalog.Activation) catalog.Instance
	// Translate serves [Cluster.Translate].
	Translate func(request []byte, site ident.Site) ([]byte, error)

	Reentrant     bool
	MayInterleave func(grain ident.GrainID, method string, args any) bool
	Workers       int
	IdleTimeout   time.Duration
	Placement     placement.Strategy
	// Labels are those that a silo must have to host the type.
	Labels    map[string]string
	Rebalance bool
	// Directory is nil for the built-in one.
	Directory directory.Directory
	Indexes   []*index.Hosted
	Upgrades  shape.Chains
	// Mistakes are what was wrong with the options.
	Mistakes []error
}

// A Hosted is a [Hosting] that users can hold but not open.
type Hosted interface{ hosting() *Hosting }

func (h *Hosting) hosting() *Hosting { return h }

// HostingOf opens h.
func HostingOf(h Hosted) *Hosting { return h.hosting() }

// Name returns the stored name of the grain type.
func (h *Hosting) Name() string { return h.Type.Name }

// An Option changes a [Hosting].
type Option interface{ apply(*Hosting) }

// OptionFunc makes an [Option] of a function.
type OptionFunc func(*Hosting)

func (f OptionFunc) apply(h *Hosting) { f(h) }

// Apply changes h by option.
func (h *Hosting) Apply(option Option) {
	option.apply(h)
	for _, x := range h.Indexes { // options come in any order
		x.Upgrades = h.Upgrades[x.State]
	}
}

// Check reports what keeps the type from being hosted.
func (h *Hosting) Check() error {
	mistakes := append(slices.Clone(h.Mistakes), ident.CheckName(h.Type.Name))
	if h.Workers > 0 && (h.Placement != nil || h.Rebalance || h.Directory != nil) {
		mistakes = append(mistakes, errors.New("a stateless worker takes no Placement, Rebalance or Directory"))
	}
	if h.Workers > 0 && len(h.Indexes)+len(h.Upgrades) > 0 {
		mistakes = append(mistakes, errors.New("a stateless worker has no state, so it takes no index or upgrade"))
	}
	mistakes = append(mistakes, index.Check(h.Type.Name, h.Indexes), h.Upgrades.Check())
	for _, m := range h.Methods {
		if err := m.plan(); err != nil {
			mistakes = append(mistakes, fmt.Errorf("method %s: %w", m.describeMethod().name, err))
		}
	}
	return errors.Join(mistakes...)
}

// Marks stand among a type's methods in a manifest, for what other silos must know
// of how it is hosted.
const (
	markPrefix    = "["
	statelessMark = markPrefix + "stateless workers]"
)

func (r *Router) marks(h *Hosting) []string {
	switch {
	case h.Workers > 0:
		return []string{statelessMark}
	case h.Directory != nil:
		return []string{fmt.Sprintf("%sa directory of its own (%x)]", markPrefix, r.Directories[h.Type.Name])}
	}
	return nil
}

// CheckAgreement reports a type that a member of the view hosts in another way.
// The two silos would not see each other's activations.
func (r *Router) CheckAgreement(view *membership.View) error {
	describe := func(marks []string) string {
		if len(marks) == 0 {
			return "the built-in directory"
		}
		return strings.Trim(strings.Join(marks, ""), "[]")
	}
	for _, h := range r.Hostings {
		for _, m := range view.Members {
			names, hosts := m.Types[h.Type.Name]
			theirs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, markPrefix) })
			if hosts && !slices.Equal(theirs, r.marks(h)) {
				return fmt.Errorf("the grain type %s has %s here, but %s on silo %v; to change that, first stop every silo that hosts it",
					h.Type.Name, describe(r.marks(h)), describe(theirs), m.ID)
			}
		}
	}
	return nil
}

// Manifest lists the hosted types with their methods and marks, sorted, for other silos.
func (r *Router) Manifest() map[string][]string {
	manifest := make(map[string][]string, len(r.Hostings))
	for _, h := range r.Hostings {
		names := append(r.marks(h), h.Upgrades.Marks()...)
		for _, m := range h.Methods {
			names = append(names, m.describeMethod().name)
		}
		for _, x := range h.Indexes {
			names = append(names, x.Mark())
		}
		slices.Sort(names)
		manifest[h.Type.Name] = names
	}
	return manifest
}

// Indexes maps every hosted type to its indexes, which may be none.
func (r *Router) Indexes() map[string][]*index.Hosted {
	types := make(map[string][]*index.Hosted, len(r.Hostings))
	for _, h := range r.Hostings {
		types[h.Type.Name] = h.Indexes
	}
	return types
}

// Specs describes the hosted types to a catalog.
func (r *Router) Specs(registry func(*Hosting) catalog.Registry) []*catalog.Spec {
	var specs []*catalog.Spec
	for _, h := range r.Hostings {
		readOnly := map[string]bool{}
		for _, m := range h.Methods {
			s := m.describeMethod()
			readOnly[s.name] = s.ReadOnly
		}
		specs = append(specs, &catalog.Spec{
			ReadOnly: readOnly,
			Name:     h.Type.Name, Reentrant: h.Reentrant, Workers: h.Workers, IdleTimeout: h.IdleTimeout,
			Placement: h.Placement, Registry: registry(h), Indexes: h.Indexes, Upgrades: h.Upgrades,
			Construct: func(a *catalog.Activation) catalog.Instance { return h.Construct(r, a) },
		})
	}
	return specs
}
