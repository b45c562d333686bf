// The tour with database/sql and go-sql-driver: driver DSN.
package main

import (
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/go-sql-driver/mysql"
)

// A database or a transaction.
type handle interface {
	Exec(query string, args ...any) (sql.Result, error)
	QueryRow(query string, args ...any) *sql.Row
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func tag(db handle, workflow, tags string) int64 {
	result := must(db.Exec("update vreplication set tags = ? where workflow = ?", tags, workflow))
	return must(result.RowsAffected())
}

func tagsOf(db handle, workflow string) (tags string) {
	query := "select tags from vreplication where workflow = ? limit ?"
	check(db.QueryRow(query, workflow, 1).Scan(&tags))
	return tags
}

func printRows(rows *sql.Rows) {
	values := make([]any, len(must(rows.Columns())))
	pointers := make([]any, len(values))
	for at := range values {
		pointers[at] = &values[at]
	}
	for rows.Next() {
		check(rows.Scan(pointers...))
		fmt.Printf("row: %#v\n", values)
	}
	check(rows.Err())
}

func main() {
	db := must(sql.Open("mysql", os.Args[1]))
	check(db.Ping())

	printRows(must(db.Query(os.Getenv("EVERY_ROW"), "")))

	query := "select stream_key, id, state from vreplication where workflow = ? order by 1"
	rows := must(db.Query(query, "cust2cust"))
	for rows.Next() {
		var key, state string
		var id int
		check(rows.Scan(&key, &id, &state))
		fmt.Println("read:", key, id, state)
	}
	check(rows.Err())

	var refusal *mysql.MySQLError
	if _, err := db.Exec("update vreplication set tags = ?", "everything"); errors.As(err, &refusal) {
		fmt.Println("refused:", refusal.Number, refusal.Message)
	}

	fmt.Println("tagged:", tag(db, "cust2cust", `l'été\🙂`))

	tx := must(db.Begin())
	tag(tx, "sales", "committed")
	fmt.Println("before commit:", tagsOf(tx, "sales"))
	check(tx.Commit())

	tx = must(db.Begin())
	tag(tx, "pii_customer", "rolled-back")
	check(tx.Rollback())
	fmt.Println("after rollback:", tagsOf(db, "pii_customer"))
}
