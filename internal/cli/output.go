package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// An output remembers its first failure, which [app.report] turns into the exit code.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(p []byte) (n int, _ error) {
	if o.err == nil {
		n, o.err = o.to.Write(p)
	}
	return n, o.err
}

// isTerminal reports whether one of the app's streams is a terminal.
func isTerminal(stream any) bool {
	if o, ok := stream.(*output); ok {
		stream = o.to
	}
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// print writes a result: with --json as one line, and else as forPeople lays it out.
func (a *app) print(result any, forPeople func(*table)) error {
	if a.json {
		return a.printJSON(result)
	}
	var text bytes.Buffer
	t := &table{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	forPeople(t)
	_ = t.w.Flush() // into memory
	var trimmed bytes.Buffer
	for line := range bytes.Lines(text.Bytes()) {
		trimmed.Write(bytes.TrimRight(line, " \n"))
		trimmed.WriteByte('\n')
	}
	_, err := trimmed.WriteTo(a.stdout)
	return err
}

func (a *app) printJSON(result any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	_, err := a.stdout.Write(safeJSON(text.Bytes()))
	return err
}

// notef writes one line that is no part of the result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, safe(fmt.Sprintf(format, args...)))
}

// cellWidthMax is the widest cell with which a column lines up.
const cellWidthMax = 120

// A table lays out text for people. Whatever it is given stays text, on its line.
type table struct{ w *tabwriter.Writer }

// row adds a line of cells, which line up with those of the rows next to it. An empty
// cell and the zero time show as a hyphen.
func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if at, ok := cell.(time.Time); ok {
			if cell = ""; !at.IsZero() {
				cell = at.UTC().Format(time.RFC3339)
			}
		}
		if texts[i] = safe(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	// A row with a wider cell is shown whole but not lined up:
	// else one long key would push every row's other cells off the screen.
	if i := slices.IndexFunc(texts, func(s string) bool { return utf8.RuneCountInString(s) > cellWidthMax }); i >= 0 && i < len(texts)-1 {
		t.linef("%s", strings.Join(texts, "  "))
		return
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// linef adds one line without cells. Rows after it line up afresh.
func (t *table) linef(format string, args ...any) {
	fmt.Fprintln(t.w, safe(fmt.Sprintf(format, args...)))
}

// block adds text of several lines, such as a stack, each after indent.
func (t *table) block(indent, text string) {
	for line := range strings.Lines(text) {
		t.linef("%s%s", indent, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

// json adds a JSON value, indented.
func (t *table) json(value []byte) {
	var indented bytes.Buffer
	if json.Indent(&indented, value, "", "  ") == nil {
		value = indented.Bytes()
	}
	t.block("", string(safeJSON(value)))
}

// safe escapes whatever a terminal would act on or hide: control codes, line breaks,
// changes of direction, and bytes that are not UTF-8.
func safe(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}

// safeJSON is [safe] for JSON, whose value it leaves the same. JSON's own rules
// escape only the first 32 control codes.
func safeJSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < ' ' || strconv.IsPrint(r) { // the former is space between values
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// cut shortens s to at most width characters.
func cut(s string, width int) string {
	count, end := 0, 0
	for i := range s {
		if count++; count == width {
			end = i
		} else if count > width {
			return s[:end] + "…"
		}
	}
	return s
}
