//go:build !linux

package spool

func preferHugePages([]byte) {}
