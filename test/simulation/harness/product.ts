// What a scenario may use of the package. A copy with a guard taken out has a GUESSING symbol of its own.
export { GUESSING } from '../../../src/cache/settings.ts';
export * from '../../../src/index.ts';
