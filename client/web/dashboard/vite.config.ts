import { defineConfig } from "vite";

// The host has these files inside it by name: see server/src/rpc/web/page.rs.
export default defineConfig({
  resolve: { tsconfigPaths: true },
  worker: { rolldownOptions: { output: { entryFileNames: "streams.js" } } },
  build: {
    // The content security policy allows no data: URL.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1200,
    reportCompressedSize: false,
    license: { fileName: "licenses.txt" },
    rolldownOptions: { output: { entryFileNames: "page.js", assetFileNames: "page[extname]" } },
  },
});
