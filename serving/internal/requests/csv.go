package requests

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

// The places of the columns in both lists.
const (
	timeColumn = iota
	promptColumn
	outputColumn
	modelColumn
)

var (
	azureColumns = []table.Column{
		{Name: "TIMESTAMP", Required: true}, {Name: "ContextTokens", Required: true}, {Name: "GeneratedTokens", Required: true},
	}
	burstColumns = []table.Column{
		{Name: "Timestamp", Required: true}, {Name: "Request tokens", Required: true}, {Name: "Response tokens", Required: true},
		{Name: "Model"},
	}
)

// csvReaderFor returns nil unless a header has more than the timestamp that any log might have.
func csvReaderFor(head []byte) func(io.Reader) (*Log, error) {
	switch azure, burst := table.Sniff(head, azureColumns), table.Sniff(head, burstColumns); {
	case max(azure.Found, burst.Found) < 2:
		return nil
	case burst.Better(azure):
		return readBurstGPT
	}
	return readAzure
}

// eachRow reads the two lengths of each row, and leaves the rest of the request to finish.
func (l *Log) eachRow(content io.Reader, columns []table.Column, finish func(*table.Reader, Request)) error {
	rows, err := table.NewCSV(content, columns)
	if err != nil {
		return err
	}
	defer rows.Close()
	rows.Note = func(what string, _ int64) { l.warnf("%s.", what) }
	for rows.Next() {
		if _, plain := rows.Index(promptColumn); !plain && rows.Titled(promptColumn, rows.Text(promptColumn)) {
			continue // Files that were joined repeat their header.
		}
		for column := range modelColumn {
			rows.RequireNumber(column)
		}
		finish(rows, Request{PromptTokens: int(rows.Count(promptColumn, MaxTokens)), OutputTokens: int(rows.Count(outputColumn, MaxTokens))})
		if err := rows.Fault(); err != nil {
			if rows.Cut() {
				err = errors.New("the file is cut off in this row")
			}
			return fmt.Errorf("row %d: %w", rows.Row(), err)
		}
	}
	return rows.Err()
}

// readAzure counts whole milliseconds from the earliest row.
func readAzure(content io.Reader) (*Log, error) {
	log := &Log{Format: "azure", HashBlockTokens: mooncakeIDTokens}
	err := log.eachRow(content, azureColumns, func(rows *table.Reader, r Request) {
		date, err := parseDate(rows.Text(timeColumn))
		if err != nil {
			rows.Reject(timeColumn, err.Error())
		} else if date.Unix() < 0 || date.Unix() > int64(Latest/units.Second) {
			rows.Reject(timeColumn, "is out of range")
		}
		r.Arrival = units.Nanos(date.UnixNano())
		log.add(r, rows.Row())
	})
	if err != nil || len(log.Requests) == 0 {
		return log, err
	}
	if len(log.Requests) > 1 && !slices.ContainsFunc(log.Requests, func(r Request) bool { return r.Arrival%units.Second != 0 }) {
		log.warnf("Every time is a whole second, as after a spreadsheet has dropped the fractions, so the requests of each second arrive together.")
	}
	first := slices.MinFunc(log.Requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) }).Arrival
	for i := range log.Requests {
		r := &log.Requests[i]
		r.Arrival = (r.Arrival - first) / units.Millisecond * units.Millisecond
	}
	return log, nil
}

var (
	dateSeparators = strings.NewReplacer("/", "-", " UTC", "Z", " +", "+", " -", "-", "T", " ")
	errNotDate     = errors.New("is not a date and time such as 2023-11-16 18:15:46.68; " +
		"if a spreadsheet has shortened it, format the column as yyyy-mm-dd hh:mm:ss.000 and save it again")
)

// parseDate takes a date without a zone to be in UTC. Its error completes a sentence that begins with the value.
func parseDate(text string) (time.Time, error) {
	text = dateSeparators.Replace(text)
	parse := func(days ...string) (time.Time, bool) {
		for _, day := range days {
			for _, clock := range []string{" 15:04:05", " 15:04:05Z07:00", " 15:04:05Z0700", " 15:04:05Z07", " 3:04:05 PM"} {
				if date, err := time.Parse(day+clock, text); err == nil {
					return date, true
				}
			}
		}
		return time.Time{}, false
	}
	if date, ok := parse("2006-1-2", "2.1.2006", "2 Jan 2006"); ok {
		return date, nil
	}
	dayFirst, isDayFirst := parse("2-1-2006")
	monthFirst, isMonthFirst := parse("1-2-2006")
	switch {
	case isDayFirst && isMonthFirst && !dayFirst.Equal(monthFirst):
		return dayFirst, errors.New("could have the day or the month first: save the dates with the year first")
	case isDayFirst:
		return dayFirst, nil
	case isMonthFirst:
		return monthFirst, nil
	}
	return time.Time{}, errNotDate
}

func readBurstGPT(content io.Reader) (*Log, error) {
	log, failed := &Log{Format: "burstgpt", HashBlockTokens: mooncakeIDTokens}, 0
	err := log.eachRow(content, burstColumns, func(rows *table.Reader, r Request) {
		var err error
		if r.Arrival, err = instant(rows.Float(timeColumn), units.Second); err != nil {
			rows.Reject(timeColumn, err.Error())
		}
		if r.Model = unique.Make(rows.Text(modelColumn)).Value(); r.OutputTokens == 0 {
			failed++
		} else {
			log.add(r, rows.Row())
		}
	})
	if failed > 0 {
		log.warnf("Failed requests, which have no response tokens, are left out: %d of %d.", failed, failed+len(log.Requests))
	}
	return log, err
}
