// Package manual holds no code. Its tests type-check the Go blocks of the project's
// Markdown pages, and follow their links.
//
// Each page becomes a package, and each of its Go blocks a file:
//
//   - A block labelled with a file's name, as in "```go main.go", is that file as it
//     stands. The tutorial's tests are run.
//   - Any other is a fragment. Its declarations stay at the top level, its statements
//     go in a function that returns an error, and its imports are added.
//   - Names that a page uses and does not show are declared in testdata/preludes.txtar.
//   - A block directly below "<!-- not compiled: REASON -->" is left out.
package manual
