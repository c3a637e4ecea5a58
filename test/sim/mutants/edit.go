package mutants

import "go/ast"

// An edit replaces one part of a marked statement with code, in which $ stands for what was there.
type edit struct {
	marker string
	part   part
	code   string
}

// never makes a marked if or case never apply.
func never(marker string) edit { return edit{marker, condition, "false && ($)"} }

// A part finds a piece of a statement. It returns nil if the statement has no such piece.
type part func(ast.Stmt) ast.Node

func statement(s ast.Stmt) ast.Node { return s }

// condition is what an if or a case tests.
func condition(s ast.Stmt) ast.Node {
	switch s := s.(type) {
	case *ast.IfStmt:
		return s.Cond
	case *ast.CaseClause:
		if len(s.List) == 1 {
			return s.List[0]
		}
	}
	return nil
}

// value is the first expression that is assigned or returned.
func value(s ast.Stmt) ast.Node {
	switch s := s.(type) {
	case *ast.AssignStmt:
		return s.Rhs[0]
	case *ast.ReturnStmt:
		if len(s.Results) > 0 {
			return s.Results[0]
		}
	}
	return nil
}

// argument is an argument, counted from zero, of the statement's first call.
func argument(index int) part {
	return func(s ast.Stmt) ast.Node {
		for node := range ast.Preorder(s) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall {
				continue
			}
			if index >= len(call.Args) {
				return nil
			}
			return call.Args[index]
		}
		return nil
	}
}
