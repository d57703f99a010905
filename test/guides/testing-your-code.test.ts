import { examplesOf, importCode } from './examples.ts';

// Each example is a test.
for (const code of examplesOf('testing-your-code.md')) await importCode(code);
