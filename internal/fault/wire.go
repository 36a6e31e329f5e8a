package fault

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

const (
	// maxTextBytes bounds an error's text.
	maxTextBytes = 64 << 10
	// maxDetailBytes bounds all values and causes' texts together, though a
	// cause always keeps minTextBytes.
	maxDetailBytes = 1 << 20
	minTextBytes   = 256
	// maxCauses bounds the errors held in the fields of those values, and
	// maxNesting how deep they may hold each other.
	maxCauses  = 512
	maxNesting = 6
)

// A report is an error on the wire. It lists what the error matches instead
// of mirroring its tree, since Is and As methods can match what is in no tree.
type report struct {
	Text string
	// Is names the sentinels that the error matches, and Same the one that it is.
	Is   []string
	Same string
	// As holds the values of registered types, in the order errors.As tries them.
	As []value
	// Whole says that the first of them is the error itself.
	Whole bool
}

type value struct {
	Type   string
	Data   []byte
	Causes map[string][]*report // by field
}

var reportPlan = func() *codec.Plan[*report] {
	plan, err := codec.For[*report]()
	if err != nil {
		panic(err)
	}
	return plan
}()

// Append appends the encoding of err, which may be nil, to b. If a method
// returned err, that method did run, and the encoding does not match ErrNotRun.
func Append(b []byte, err error, returned bool) []byte {
	r := reporter{registry: registered.Load(), returned: returned, bytes: maxDetailBytes, causes: maxCauses}
	rep := r.report(err, 0)
	out, tooLarge := reportPlan.Append(b, &rep)
	if tooLarge != nil { // only enormous registered names can do this
		rep = &report{Text: rep.Text}
		out, _ = reportPlan.Append(b, &rep)
	}
	return out
}

// Read returns the error that is the whole of b. References in it make their
// calls from site. If b is malformed, the result says so and matches
// ErrUnknownOutcome.
func Read(b []byte, site ident.Site) error {
	var rep *report
	if err := reportPlan.Decode(b, &rep, nil); err != nil {
		return Unknown("the call failed with an error that cannot be read: %w", err)
	}
	return registered.Load().rebuild(rep, site, 0)
}

// Returned is what a caller on the same silo gets for an error that a method
// returned: the same as Read(Append(nil, err, true), site).
func Returned(err error, site ident.Site) error {
	r := reporter{registry: registered.Load(), returned: true, bytes: maxDetailBytes, causes: maxCauses}
	return r.rebuild(r.report(err, 0), site, 0)
}

// A reporter describes one error within the bytes and causes that it has left.
type reporter struct {
	*registry
	returned      bool
	bytes, causes int
}

func (r *reporter) report(err error, nesting int) *report {
	if err == nil {
		return nil
	}
	text := textOf(err)
	if r.returned {
		text = ranText(text)
	}
	rep := &report{Text: cut(text, min(maxTextBytes, max(r.bytes, minTextBytes)))}
	r.bytes -= len(rep.Text)
	found := r.survey(err, nesting)
	stripped := false
	for _, s := range found.matches {
		if r.returned && s.is(ErrNotRun) {
			stripped = true
			continue
		}
		if rep.Is = append(rep.Is, s.name); rep.Same == "" && s.is(err) {
			rep.Same = s.name
		}
	}
	if stripped {
		rep.Same = ""
	}
	if nesting < maxNesting {
		r.addValues(rep, err, found.values, nesting)
	}
	return rep
}

// addValues pays for all values before it describes any of their causes,
// which mostly repeat them.
func (r *reporter) addValues(rep *report, err error, values []typedError, nesting int) {
	var held []map[string][]error
	for i, v := range values {
		data, causes, ok := v.encode(v.err)
		count := 0
		for _, list := range causes {
			count += len(list)
		}
		if !ok || len(data) > r.bytes || count > r.causes {
			continue
		}
		r.bytes -= len(data)
		r.causes -= count
		rep.Whole = rep.Whole || i == 0 && v.typ == reflect.TypeOf(err)
		rep.As, held = append(rep.As, value{Type: v.name, Data: data}), append(held, causes)
	}
	for i, causes := range held {
		rep.As[i].Causes = mapCauses(causes, func(cause error) *report { return r.report(cause, nesting+1) })
	}
}

func (r *registry) rebuild(rep *report, site ident.Site, nesting int) error {
	if rep == nil {
		return nil
	}
	if same := r.sentinel(rep.Same); rep.Same != "" && same != nil {
		return same
	}
	d := &delivered{text: rep.Text}
	whole := false
	for i, v := range rep.As {
		t := r.errorType(v.Type)
		if t == nil || nesting == maxNesting {
			continue
		}
		causes := mapCauses(v.Causes, func(cause *report) error { return r.rebuild(cause, site, nesting+1) })
		if err, ok := t.decode(v.Data, causes, site); ok {
			d.members = append(d.members, err)
			whole = whole || i == 0 && rep.Whole
		}
	}
	for _, name := range rep.Is {
		if err := r.sentinel(name); err != nil {
			d.members = append(d.members, err)
		}
	}
	if whole && r.standsAlone(d.members[0], d, nesting) {
		return d.members[0]
	}
	return d
}

// standsAlone reports whether err, a member of d, says and matches just what d does.
func (r *registry) standsAlone(err error, d *delivered, nesting int) bool {
	alone, all := r.survey(err, nesting), r.survey(d, nesting)
	for _, s := range all.matches {
		if !alone.matched(s.name) {
			return false
		}
	}
	for _, v := range all.values {
		if !slices.ContainsFunc(alone.values, func(own typedError) bool { return own.errorType == v.errorType }) {
			return false
		}
	}
	return len(alone.matches) == len(all.matches) && textOf(err) == d.text
}

// mapCauses converts each cause, in a fixed order.
func mapCauses[From, To any](causes map[string][]From, convert func(From) To) map[string][]To {
	if len(causes) == 0 {
		return nil
	}
	out := make(map[string][]To, len(causes))
	for _, field := range slices.Sorted(maps.Keys(causes)) {
		for _, cause := range causes[field] {
			out[field] = append(out[field], convert(cause))
		}
	}
	return out
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit] + "…"
}

// delivered stands for an error raised elsewhere. Like verdict it has no
// Unwrap, so that no member can claim an outcome that its report did not.
type delivered struct {
	text    string
	members []error
}

func (d *delivered) Error() string { return d.text }

func (d *delivered) Is(target error) bool {
	if isOutcome(target) {
		return slices.Contains(d.members, target)
	}
	return slices.ContainsFunc(d.members, func(member error) bool { return errors.Is(member, target) })
}

func (d *delivered) As(target any) bool {
	return slices.ContainsFunc(d.members, func(member error) bool { return errors.As(member, target) })
}
