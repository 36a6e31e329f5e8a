package fault

import (
	"fmt"
	"reflect"
	"slices"
)

const (
	// maxLinks bounds the errors visited in one tree, which may be cyclic, and
	// maxCauseLinks those visited again for each field that holds a part of it.
	maxLinks      = 10_000
	maxCauseLinks = 256
	// maxValues bounds the values kept from one tree, beyond the first of
	// each type, which is the one that errors.As finds.
	maxValues = 32
)

// A survey finds what errors.Is and errors.As would in an error's tree, for
// every registered sentinel and type at once. Unlike them it always ends, and
// it outlives a method that panics.
type survey struct {
	*registry
	links   int // left to visit
	matches []sentinel
	values  []typedError
}

type typedError struct {
	*errorType
	err error
}

func (r *registry) survey(err error, nesting int) survey {
	s := survey{registry: r, links: maxLinks}
	if nesting > 0 {
		s.links = maxCauseLinks
	}
	s.visit(err, false)
	return s
}

// visit surveys err. Beneath a link that states its own outcome, the outcomes
// found are hidden.
func (s *survey) visit(err error, hidden bool) {
	if err == nil || s.links == 0 {
		return
	}
	s.links--
	switch e := err.(type) { //nolint:errorlint // this is the walk along the chain
	case *verdict:
		s.visit(e.outcome, hidden)
		s.visit(e.cause, true)
		return
	case *delivered:
		for _, member := range e.members {
			s.visit(member, hidden || !isOutcome(member))
		}
		return
	}
	for _, target := range s.sentinels {
		if (target.is(err) || claimsToBe(err, target.err)) && (!hidden || !isOutcome(target.err)) && !s.matched(target.name) {
			s.matches = append(s.matches, target)
		}
	}
	for _, t := range s.types {
		value := as(err, t.typ)
		if value != nil && (len(s.values) < maxValues || !slices.ContainsFunc(s.values, func(v typedError) bool { return v.errorType == t })) {
			s.values = append(s.values, typedError{t, value})
		}
	}
	for _, inner := range unwrap(err) {
		s.visit(inner, hidden)
	}
}

func (s *survey) matched(name string) bool {
	return slices.ContainsFunc(s.matches, func(m sentinel) bool { return m.name == name })
}

func isOutcome(err error) bool {
	return err == ErrNotRun || err == ErrUnknownOutcome //nolint:errorlint // compares one link of a chain
}

// ignorePanic, when deferred, makes a function that panics return zero.
func ignorePanic() { _ = recover() }

func claimsToBe(err, target error) bool {
	e, ok := err.(interface{ Is(error) bool })
	if !ok {
		return false
	}
	defer ignorePanic()
	return e.Is(target)
}

// as returns this one link as a t, or nil.
func as(err error, t reflect.Type) error {
	if reflect.TypeOf(err) == t {
		return err
	}
	e, ok := err.(interface{ As(any) bool })
	if !ok {
		return nil
	}
	defer ignorePanic()
	if target := reflect.New(t); e.As(target.Interface()) {
		return target.Elem().Interface().(error)
	}
	return nil
}

func unwrap(err error) []error {
	defer ignorePanic()
	return wrapped(err)
}

func wrapped(err error) []error {
	switch e := err.(type) { //nolint:errorlint // one link of a chain
	case interface{ Unwrap() error }:
		return []error{e.Unwrap()}
	case interface{ Unwrap() []error }:
		return e.Unwrap()
	}
	return nil
}

func textOf(err error) (text string) {
	defer func() {
		if recover() == nil {
			return
		}
		text = fmt.Sprintf("an error of type %T, whose Error method panicked", err)
		if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
			text = fmt.Sprintf("a nil %T was returned as an error", err)
		}
	}()
	return err.Error()
}
