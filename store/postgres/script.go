package postgres

import (
	"embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"
)

//go:embed tables.sql routines.sql
var scripts embed.FS

// names are what the scripts call one table and its routines.
type names struct{ schema, table string }

func (n names) Table() string { return pgx.Identifier{n.schema, n.table}.Sanitize() }

func (n names) Routine(job string) string {
	return pgx.Identifier{n.schema, n.table + "_" + job}.Sanitize()
}

// Quote delimits a routine's body, in which the schema's name appears.
func (n names) Quote() string {
	tag := "body"
	for strings.Contains(n.schema, tag) {
		tag += "_"
	}
	return "$" + tag + "$"
}

// createScript makes a store. Of those who race to run it, all but one fail at
// the first table, once the winner has committed.
func createScript(schema string) (string, error) {
	return script(schema, fmt.Sprintf(
		"CREATE TABLE %[1]s (granary_format integer PRIMARY KEY, routines_for text NOT NULL); INSERT INTO %[1]s VALUES (%[2]d, '');",
		names{schema, formatTable}.Table(), format), "tables.sql", "routines.sql")
}

// repointScript redefines the routines, which name their schema, after a rename.
func repointScript(schema string) (string, error) {
	return script(schema, "LOCK "+names{schema, formatTable}.Table()+" IN EXCLUSIVE MODE;", "routines.sql")
}

// script returns statements to send as one message. They are then one
// transaction, which no client can leave hanging.
func script(schema, first string, files ...string) (string, error) {
	templates, err := template.ParseFS(scripts, files...)
	if err != nil {
		return "", err
	}
	var sql strings.Builder
	sql.WriteString("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; " + first + "\n")
	for _, file := range files {
		for _, table := range []string{dataTable, controlTable} {
			if err := templates.ExecuteTemplate(&sql, file, names{schema, table}); err != nil {
				return "", err
			}
		}
	}
	quote := names{schema: schema}.Quote()
	fmt.Fprintf(&sql, "UPDATE %s SET routines_for = %s", names{schema, formatTable}.Table(), quote+schema+quote)
	return sql.String(), nil
}
