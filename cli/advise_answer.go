package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/units"
)

// Of the causes, so many are shown in full, and of the streams and pools, so many get a row.
const causesShown, sharesShown = 2, 4

// showAdvice prints the answer on one screen, the cause first.
func showAdvice(c *console.Console, a *advice.Advice) {
	showRanks(c, a)
	showCauses(c, a)
	showVerdict(c, a)
	showAccounting(c, a)
	if a.NoHistory || slices.ContainsFunc(a.Causes, func(cause advice.Cause) bool { return cause.Kind == advice.KindFull }) {
		showHolders(c, a)
	}
	if a.Verdict == advice.Fits && len(a.Causes) == 0 && !a.Unproven && !a.NoHistory {
		c.Printf("\nNothing needs to be set.")
	}
	showSettings(c, "What to set", a.Recommendations, a)
	showSettings(c, "It would need less with", a.Savings, a)
	if len(a.Remedies) > 0 {
		c.Printf("")
	}
	for _, remedy := range a.Remedies {
		c.Paragraph("", remedy)
	}
	showTrust(c, a)
}

func showRanks(c *console.Console, a *advice.Advice) {
	if len(a.Ranks) == 0 {
		return
	}
	rows := [][]string{{"rank", "verdict", "live", "reserved", "needs", "cause"}}
	for _, rank := range a.Ranks {
		verdict, needs, cause := string(rank.Verdict), "", ""
		if rank.Undecided {
			verdict = "none"
		}
		if rank.Needs > 0 {
			needs = rank.Needs.String()
		}
		if len(rank.Causes) > 0 {
			cause = fmt.Sprintf("%s, %v", rank.Causes[0].Kind, rank.Causes[0].Bytes)
		}
		rows = append(rows, []string{rank.Trace, verdict, rank.Live.String(), rank.Reserved.String(), needs, cause})
	}
	c.Columns(rows)
	c.Printf("\nThe worst is %s.", a.Trace)
}

func showCauses(c *console.Console, a *advice.Advice) {
	for i, cause := range a.Causes {
		if i > 0 {
			c.Paragraph("Also:  ", cause.Summary)
		} else {
			c.Paragraph("Cause: ", cause.Summary)
		}
		if i >= causesShown {
			continue
		}
		showSources(c, &cause)
		if i > 0 && cause.Cure == a.Causes[i-1].Cure {
			c.Printf("Cure:  The same.")
			continue
		}
		c.Paragraph("Cure:  ", cause.Cure)
		switch p := cause.Proof; {
		case p == nil:
			if cause.Kind != advice.KindFull {
				c.Printf("       No replay proves this cure.")
			}
		case !a.Run.OOM && a.Verdict == advice.Fits:
			c.Printf("       Replayed with it, the job reserves %v, which saves %v.", p.Needs, p.Saves)
		case p.Completes:
			c.Printf("       Replayed with it, the job completes and needs %v, which saves %v.", p.Needs, p.Saves)
		case a.MemoryBelow != nil && p.Needs < *a.MemoryBelow:
			c.Printf("       Replayed with it, the job saves %v, and completes if its limit is at least %v.", p.Saves, p.Needs)
		default:
			c.Printf("       Replayed with it, the job saves %v, but still needs %v.", p.Saves, p.Needs)
		}
	}
	if len(a.Causes) > 0 {
		c.Printf("")
	}
}

func showSources(c *console.Console, cause *advice.Cause) {
	name := func(source string) string {
		if source == cause.Source && cause.CalledFrom != "" {
			return source + ", called from " + cause.CalledFrom
		}
		return source
	}
	if cause.Source == "" || cause.Kind == advice.KindFull { // a full job has its table of holders
		return
	}
	if len(cause.Sites) == 0 {
		c.Printf("From:  %s", name(cause.Source))
	}
	lead := "From:  "
	for _, site := range cause.Sites {
		source := "no stack"
		if site.Source != nil {
			source = name(*site.Source)
		}
		if site.Bytes >= cause.Sites[0].Bytes/20 || site.Source != nil && *site.Source == cause.Source {
			c.Printf("%s%s (%s, %v)", lead, source, study.Count(site.Blocks, "block"), site.Bytes)
			lead = "       "
		}
	}
}

func showVerdict(c *console.Console, a *advice.Advice) {
	memory := "capacity of " + a.Memory.String()
	if a.Limited {
		memory = "limit of " + a.Memory.String()
	}
	switch leaks := len(a.Causes) > 0 && a.Causes[0].Kind == advice.KindLeak; {
	case a.Undecided && a.Message != nil:
		c.Printf("No verdict: the text gives the request, but not what the allocator held.")
	case a.Undecided:
		c.Printf("No verdict: the snapshot has no history. Give the size from the error message with --request.")
	case a.NoHistory && a.Verdict == advice.Fits:
		c.Printf("Verdict: fits. The request finds a place within the %s.", memory)
	case leaks && a.Verdict == advice.Fits:
		c.Printf("Verdict: fits for now. The recorded steps complete within the %s, with %v of headroom.", memory, *a.Headroom)
	case leaks && a.Verdict == advice.Fragmented:
		c.Printf("Verdict: fragmented, but only because the leak has taken the room.")
	case a.MemoryBelow != nil:
		c.Printf("Verdict: fragmented, as far as the trace tells: its limit lay %s.", a.LimitRange)
	case a.RequestGuessed && a.Verdict == advice.Fragmented:
		c.Printf("Verdict: fragmented, as far as the trace tells: it does not show the size of the failed request.")
	case a.Verdict == advice.Full:
		c.Printf("Verdict: full. What the job asks for exceeds the %s by %v, so no setting helps.", memory, *a.Shortfall)
	case a.Verdict == advice.Fragmented:
		c.Printf("Verdict: fragmented. What the job asks for fits the %s, but the allocator finds no place for it.", memory)
	case a.Unproven:
		c.Printf("Verdict: fits, in this replay alone: the real run failed, under other settings.")
	default:
		c.Printf("Verdict: fits. The job completes within the %s, with %v of headroom.", memory, *a.Headroom)
	}
}

// showFailure words the moment of a message, which may lack any figure but the request.
func showFailure(c *console.Console, a *advice.Advice) {
	m, text := a.Message, "A request for "+a.Message.Request.String()+" failed"
	if *a.FailedRequest != m.Request {
		text = fmt.Sprintf("The verdict is for %v, in place of the %v that failed", *a.FailedRequest, m.Request)
	}
	if m.Source != "" {
		text += " in " + m.Source
	}
	if m.Pool != nil {
		text += fmt.Sprintf(": %v live, %v reserved", a.Live, a.Reserved)
	}
	if m.LargestHole != nil {
		text += fmt.Sprintf(", %v free, largest hole %v", a.Reserved-a.Live, a.LargestHole)
	}
	if m.DeviceFree != nil {
		text += fmt.Sprintf(", %v left on the device", *m.DeviceFree)
	}
	c.Paragraph("", text+".")
	showParts(c, a)
}

// showParts leaves the table out where it would only say again that all is live.
func showParts(c *console.Console, a *advice.Advice) {
	if a.Reserved > a.Accounting.Live || len(a.Accounting.Shares) > 1 {
		c.Columns(accountingRows(&a.Accounting, a.Reserved))
	}
}

func showAccounting(c *console.Console, a *advice.Advice) {
	if a.Message != nil {
		showFailure(c, a)
		return
	}
	moment, hole := "At its peak", a.LargestHole.String()
	if request := a.FailedRequest; request != nil {
		size := request.String()
		if a.RequestGuessed {
			size = "at least " + size
		}
		// A near miss must not look like a fit.
		if a.LargestHole < *request && a.LargestHole > *request-*request/20 {
			size, hole = strings.Replace(size, request.String(), console.Exactly(*request), 1), console.Exactly(a.LargestHole)
		}
		moment = "A request for " + size + " failed"
	} else if a.NoHistory {
		moment = "In the snapshot"
	}
	c.Printf("%s: %v live, %v reserved, largest hole %s.", moment, a.Live, a.Reserved, hole)
	showParts(c, a)
	switch parts := a.Accounting; {
	case a.Verdict != advice.Fragmented || a.FailedRequest == nil || a.Run.NeedsFuture:
	case a.LargestHole >= *a.FailedRequest && max(parts.Pending, parts.IdleStream, parts.IdlePool) < a.LargestHole:
		c.Printf("That hole is large enough, but lies in another pool, may not be split, or is too small after rounding.")
	case a.Reserved+*a.FailedRequest <= a.Memory:
		c.Printf("There is room for the request itself, but the allocator grows in larger steps.")
	}
	if a.Retries > 0 {
		c.Printf("Retries: %d, in which the allocator gave its cache back to make room. They cost %.1f ms.", a.Retries, 1000*a.RetryTime.Seconds())
	}
}

// accountingRows has a column for each part that is not empty, and a row for each of the largest
// streams and pools if there are several.
func accountingRows(all *advice.Accounting, reserved units.Bytes) [][]string {
	values := func(p *advice.Parts) []units.Bytes {
		return []units.Bytes{p.Live, p.Rounding, p.Pending, p.Pinned, p.IdleCache + p.IdleStream + p.IdlePool, p.Unseen}
	}
	rows, totals := [][]string{{"", "reserved"}}, values(&all.Parts)
	for i, name := range []string{"live", "rounding", "waiting for a stream", "free but pinned", "idle", "free, layout unknown"} {
		if totals[i] > 0 {
			rows[0] = append(rows[0], name)
		}
	}
	add := func(label string, reserved units.Bytes, parts *advice.Parts) {
		row := []string{"  " + label, reserved.String()}
		for i, bytes := range values(parts) {
			if totals[i] > 0 {
				row = append(row, bytes.String())
			}
		}
		rows = append(rows, row)
	}
	if len(all.Shares) > 1 {
		for _, share := range all.Shares[:min(sharesShown, len(all.Shares))] {
			label := fmt.Sprintf("stream %#x", uint64(share.Stream))
			if share.Pool != 0 {
				label = fmt.Sprintf("pool %d, %s", share.Pool, label)
			}
			add(label, share.Reserved, &share.Parts)
		}
	}
	if more := len(all.Shares) - sharesShown; more > 0 {
		add(fmt.Sprintf("all, with %d more", more), reserved, &all.Parts)
	} else {
		add("all", reserved, &all.Parts)
	}
	return rows
}

func showHolders(c *console.Console, a *advice.Advice) {
	rows := [][]string{{"  live", "blocks", "made by"}}
	for _, holder := range a.LargestHolders {
		madeBy := holder.Source
		if madeBy == nil {
			madeBy = new("request " + *holder.ID + " (no stack)")
		}
		rows = append(rows, []string{"  " + holder.Bytes.String(), console.Grouped(holder.Blocks), *madeBy})
	}
	if len(rows) > 1 {
		c.Printf("\nLargest holders")
		c.Columns(rows)
	}
	if a.Unattributed > 0 {
		c.Printf("%v is older than the profile, or missing from it, so its holders are unknown.", a.Unattributed)
	}
}

func showSettings(c *console.Console, title string, settings []advice.Setting, a *advice.Advice) {
	if len(settings) == 0 {
		return
	}
	if a.Unproven {
		title += " (unproven)"
	}
	rows := [][]string{{title, "needs", "modelled time"}}
	for i, s := range settings {
		if s.Estimate {
			s.Env += "  (estimate)"
		}
		rows = append(rows, []string{"  " + strconv.Itoa(i+1) + ". " + s.Env, needOf(&s), extraTimeOf(&s)})
	}
	for _, present := range slices.Compact([]*advice.Setting{a.Current, a.Control}) {
		label := "     the present settings"
		if present.Repacked {
			label += ", packed afresh"
		}
		if present.Safe > 0 {
			rows = append(rows, []string{label, needOf(present)})
		}
	}
	c.Printf("")
	c.Columns(rows)
	for i, s := range settings {
		if s.Note != "" && (len(a.Causes) == 0 || !strings.Contains(a.Causes[0].Cure, s.Env+". "+s.Note)) {
			c.Paragraph(fmt.Sprintf("  On %d: ", i+1), s.Note)
		}
	}
	for _, caution := range a.Cautions {
		c.Paragraph("  Beware: ", caution)
	}
}

// needOf is a range where sizes above the smallest that passed failed too.
func needOf(s *advice.Setting) string {
	if smallest, safe := s.Smallest.String(), s.Safe.String(); smallest != safe {
		return smallest + " to " + safe
	}
	return s.Safe.String()
}

func extraTimeOf(s *advice.Setting) string {
	text := signed(1000*s.ExtraTime.Seconds()) + " ms"
	if s.ExtraShare != nil {
		text += " (" + signed(100**s.ExtraShare) + "%)"
	}
	return text
}

// signed gives a number one decimal and its sign, and never "-0.0".
func signed(value float64) string {
	if math.Abs(value) < 0.05 {
		value = 0
	}
	return fmt.Sprintf("%+.1f", value)
}

func showTrust(c *console.Console, a *advice.Advice) {
	c.Printf("\nHow far to trust this")
	verified := "The model cannot be tested on this trace: " + strings.TrimSuffix(a.Untested, ".") + "."
	if v := a.Verify; v != nil {
		verified = fmt.Sprintf("On this trace the model gives %s of the %s recorded addresses.", console.Grouped(v.MatchingAddresses), console.Grouped(v.Allocations))
		if v.Diverges {
			verified += " It diverges, so take the figures as rough; \"simulate verify\" shows where."
		}
	}
	if !a.NoHistory {
		c.Paragraph("  - ", verified)
	}
	for _, text := range a.Assumptions {
		c.Paragraph("  - ", text)
	}
}
