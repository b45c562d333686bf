// The tour with GORM: gorm DSN.
package main

import (
	"errors"
	"fmt"
	"os"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

type Stream struct {
	StreamKey string `gorm:"primaryKey"`
	LocalID   int    `gorm:"column:id;->"`
	Keyspace  string `gorm:"->"`
	Workflow  string `gorm:"->"`
	State     string `gorm:"->"`
	Pos       string `gorm:"->"`
	Tags      string
}

func (Stream) TableName() string { return "vreplication" }

// Saving a PlainStream assigns a column that the stream keeps moving.
type PlainStream struct {
	StreamKey string `gorm:"primaryKey"`
	Pos       string
	Tags      string
}

func (PlainStream) TableName() string { return "vreplication" }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func report(step string, err error) {
	var refusal *driver.MySQLError
	if errors.As(err, &refusal) {
		fmt.Println(step, refusal.Number, refusal.Message)
	}
}

func streamsOf(db *gorm.DB, workflow string) (streams []Stream) {
	check(db.Where(&Stream{Workflow: workflow}).Order("stream_key").Find(&streams).Error)
	return streams
}

func tag(db *gorm.DB, workflow, tags string) int64 {
	result := db.Model(&Stream{}).Where("workflow = ?", workflow).Update("tags", tags)
	check(result.Error)
	return result.RowsAffected
}

func main() {
	db, err := gorm.Open(mysql.Open(os.Args[1]), &gorm.Config{Logger: logger.Discard})
	check(err)

	columns, err := db.Migrator().ColumnTypes(&Stream{})
	check(err)
	for _, column := range columns {
		if isKey, _ := column.PrimaryKey(); isKey && db.Migrator().HasTable(&Stream{}) {
			fmt.Println("primary key:", column.Name())
		}
	}

	for _, stream := range streamsOf(db, "cust2cust") {
		fmt.Println("read:", stream.StreamKey, stream.LocalID, stream.State)
	}

	report("refused:", db.Model(&Stream{}).Where("1 = 1").Update("tags", "everything").Error)

	fmt.Println("tagged:", tag(db, "cust2cust", `l'été\🙂`))

	check(db.Transaction(func(tx *gorm.DB) error {
		tag(tx, "sales", "committed")
		fmt.Println("before commit:", streamsOf(tx, "sales")[0].Tags)
		return nil
	}))

	tx := db.Begin()
	tag(tx, "pii_customer", "rolled-back")
	check(tx.Rollback().Error)
	fmt.Println("after rollback:", streamsOf(db, "pii_customer")[0].Tags)

	stream := streamsOf(db, "move_events")[0]
	stream.Tags = "saved"
	check(db.Save(&stream).Error)
	// GORM takes "0 rows changed" for "no such row", and goes on to an INSERT.
	report("unchanged:", db.Save(&stream).Error)

	var plain PlainStream
	check(db.First(&plain, "stream_key = ?", "customer/80-/3").Error)
	plain.Tags = "saved"
	report("every column:", db.Save(&plain).Error)
	check(db.Model(&plain).Updates(PlainStream{Tags: "saved"}).Error)
}
