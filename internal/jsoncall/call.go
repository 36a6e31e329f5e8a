package jsoncall

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/router"
)

// translateTimeout is how long one silo may take before the next is asked.
const translateTimeout = 3 * time.Second

// Call calls a grain from a silo or a client that need not have its Go types.
// Params is a JSON object by parameter name, and may be empty. The result is JSON:
// null for no results, the value of one, an object by name for several.
//
// A mistake in the input is an [*InputError]. Other errors are those of any call.
func Call(ctx context.Context, from router.Caller, grain ident.GrainID, method string, params []byte) ([]byte, error) {
	notRun := func(cause error) error {
		if mistake, ok := errors.AsType[*InputError](cause); ok {
			return mistake
		}
		return fault.NotRun("granary: %v.%s: %w", grain, ident.Printable(method), cause)
	}
	cluster, err := router.ClusterOf(from)
	if err != nil {
		return nil, notRun(err)
	}
	view, err := cluster.Refresh(ctx)
	if err == nil {
		err = checkNames(view, grain.Type, method)
	}
	if err != nil {
		return nil, notRun(err)
	}
	t := translator{cluster: cluster, grainType: grain.Type}
	args, err := t.ask(ctx, request{Method: method, Key: grain.Key, Data: params})
	if err != nil {
		return nil, notRun(err)
	}
	encoded, err := cluster.CallEncoded(ctx, grain, method, args.Traits, args.Data)
	if err != nil {
		return nil, err
	}
	if args.Traits.OneWay {
		return []byte("null"), nil
	}
	results, err := t.ask(ctx, request{Method: method, Results: true, Data: encoded})
	if err != nil {
		return nil, undeliverable(grain, method, err)
	}
	return results.Data, nil
}

// A translator asks the silos that host one type.
type translator struct {
	cluster   router.Cluster
	grainType string
	// last is the silo that answered before. It is asked first.
	last ident.SiloID
}

func (t *translator) ask(ctx context.Context, r request) (answer, error) {
	body, err := codec.Marshal(r)
	if err != nil {
		return answer{}, err
	}
	var silos []ident.SiloID
	if !t.last.IsZero() {
		silos = append(silos, t.last)
	}
	for _, m := range t.cluster.View().Members {
		if m.ID != t.last && m.Hosts(t.grainType, r.Method) {
			silos = append(silos, m.ID)
		}
	}
	err = errors.New("none is left")
	for _, silo := range silos {
		var a answer
		switch a, err = t.askOne(ctx, silo, body); {
		case err != nil:
			continue
		case a.Mistake != nil:
			return a, a.Mistake
		case a.Failure != "":
			return a, errors.New(a.Failure)
		}
		t.last = silo
		return a, nil
	}
	return answer{}, fmt.Errorf("no silo that has the method answers: %w", err)
}

func (t *translator) askOne(ctx context.Context, silo ident.SiloID, body []byte) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, translateTimeout)
	defer cancel()
	reply, err := t.cluster.Translate(ctx, silo, t.grainType, body)
	if err != nil {
		return answer{}, err
	}
	return codec.Unmarshal[answer](reply)
}

// checkNames reports a type or a method that no silo of the view has.
func checkNames(view *membership.View, grainType, method string) error {
	if len(view.Members) == 0 {
		return errors.New("no silo is up")
	}
	methods := map[string][]string{}
	for _, m := range view.Members {
		for name, names := range m.Types {
			methods[name] = append(methods[name], names...)
		}
	}
	names, ok := methods[grainType]
	if !ok {
		return &InputError{Message: "no silo hosts the grain type " + Suggest(grainType, slices.Collect(maps.Keys(methods)))}
	}
	// Marks and built-in methods are no Go names.
	names = slices.DeleteFunc(names, func(name string) bool { return !token.IsIdentifier(name) })
	if !slices.Contains(names, method) {
		return &InputError{Message: grainType + " has no method " + Suggest(method, names)}
	}
	return nil
}

// Suggest returns name, which is not among known, followed by the one that differs
// only in case or spaces, or else by them all.
func Suggest(name string, known []string) string {
	for _, near := range known {
		if strings.EqualFold(near, strings.TrimSpace(name)) {
			return fmt.Sprintf("%s; did you mean %s?", ident.Printable(name), near)
		}
	}
	if len(known) == 0 {
		return ident.Printable(name)
	}
	return fmt.Sprintf("%s; choose from %s", ident.Printable(name), strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
}
